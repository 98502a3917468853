--- The exit statuses of panto. A signal that stops it gives 128 plus the signal's number instead.
return { SUCCESS = 0, FAILED = 1, BAD_USAGE = 2 }
