"""What lies outside the program: files, the machine and the Hugging Face Hub."""
