"""spark-submit [Spark options] jobs/history.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["history", *sys.argv[1:]])
