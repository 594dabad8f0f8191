"""Writing files safely, and the format in which agents are saved."""
