"""The outcomes that an experiment measures: its reward, and its named metrics."""
