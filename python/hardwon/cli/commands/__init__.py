"""One module for each subcommand. They parse, call the public API and print."""
