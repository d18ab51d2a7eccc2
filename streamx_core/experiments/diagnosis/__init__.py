"""Diagnosis: which intervention helps one learner at one step, measured on reseeded replicas of that moment."""
