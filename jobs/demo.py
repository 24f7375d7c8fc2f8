"""spark-submit [Spark options] jobs/demo.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["demo", *sys.argv[1:]])
