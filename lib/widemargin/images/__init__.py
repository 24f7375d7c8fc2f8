"""From image files to feature views. It needs the ``images`` extra, and no Spark."""
