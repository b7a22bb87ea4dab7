"""Reads a training log, and says why the job stopped and how far it got."""

from eventlog.diagnosis.diagnoser import Diagnoser, diagnose
from eventlog.diagnosis.launch import Diagnosis
from eventlog.diagnosis.reasons import cause_of_reason

__all__ = ["Diagnoser", "Diagnosis", "cause_of_reason", "diagnose"]
