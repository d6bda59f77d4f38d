"""The reasoning bank: what worked, recalled by meaning and ranked by how it has done since."""

from hardwon.bank.bank import Bank
from hardwon.bank.drafts import Draft
from hardwon.bank.records import Credit, Match, Pattern, Recall, Recommendation, Stats

__all__ = ["Bank", "Credit", "Draft", "Match", "Pattern", "Recall", "Recommendation", "Stats"]
