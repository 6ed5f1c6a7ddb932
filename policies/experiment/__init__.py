"""An experiment's options, and the `Design` that composes its policy, reward and stopping rule."""
