"""What earlier releases stored, converted to what today's code reads. Nothing else knows of it."""
