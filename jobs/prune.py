"""spark-submit [Spark options] jobs/prune.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["prune", *sys.argv[1:]])
