"""What is stored, apart from the classes that hold it in memory."""
