"""Fine-tuning a student or a simulator: the examples, the loss, the trainer and checkpoints."""
