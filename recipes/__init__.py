"""How the weights that the package ships are made. README.md here gives the commands."""
