"""spark-submit [Spark options] jobs/report.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["report", *sys.argv[1:]])
