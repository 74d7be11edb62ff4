"""Files for other tools. `formats` is the table of them, and `findings` is what each is written from."""
