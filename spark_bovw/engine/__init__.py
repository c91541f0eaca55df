"""Where tasks and table queries run: on this machine's cores, on Spark or through Spark Connect."""
