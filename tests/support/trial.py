"""Drives a trial through two clients: the blinded admin and the unblinded custodian."""

from tests.support.client import ApiClient


class TrialDriver:
    def __init__(self, api, key="e", arms=("placebo", "drug"), design=(), **options):
        self.api, self.key, self.enrolled = api, key, []
        trial = {"max_participants": 120} | dict(design)
        self.creation_response = api.create_experiment(key, arms, seed=None, trial=trial, **options)
        self.custodian = ApiClient(api.base_url, self.creation_response["custodian_key"])

    def enrol_participants(self, count, **fields):
        indices = range(len(self.enrolled), len(self.enrolled) + count)
        requests = [{"experiment": self.key, "unit": f"p{index}"} | fields for index in indices]
        self.enrolled += self.api.post_batch("/choose/batch", requests)
        return self.enrolled[-count:]

    def export_rows(self):
        return self.custodian.export_rows(self.key)

    def report_outcomes(self, outcome, count=None):
        """Report `outcome` for the `count` earliest pending participants, or for all of them."""
        pending_rows = [row for row in self.export_rows() if row["outcome"] == "pending"]
        self.api.send_rewards(pending_rows[:count], outcome)

    def run_until_stopped(self, outcome, batch_size=10, **fields):
        while self.api.get_status(self.key)["status"] == "running":
            self.enrol_participants(batch_size, **fields)
            self.report_outcomes(outcome)
        return self.get_unblinded_status()

    def get_unblinded_status(self):
        return self.custodian.get_status(self.key)

    def save_bundle(self, path):
        response = self.custodian.get(f"/experiments/{self.key}/bundle").raise_for_status()
        path.write_bytes(response.content)
        return path
