"""How a model changes: who may change it, how its inputs are read, and what each change does."""
