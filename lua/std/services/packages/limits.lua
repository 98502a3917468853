--- The size limits of a rock, a git repository, a bundle or a release.
return { download = 256 << 20, bytes = 512 << 20, entries = 100000, depth = 64 }
