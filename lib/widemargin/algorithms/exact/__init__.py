"""Sets of exact binary SVMs over one pool of rows: what KernelSVC, TreeSVC and LocalSVC's cells are made of."""
