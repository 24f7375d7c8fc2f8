"""spark-submit [Spark options] jobs/evaluate.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["evaluate", *sys.argv[1:]])
