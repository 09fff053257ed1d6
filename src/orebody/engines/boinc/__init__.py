"""Mining on volunteers' computers. BOINC schedules, replicates and validates; this submits."""
