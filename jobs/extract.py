"""spark-submit [Spark options] jobs/extract.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["extract", *sys.argv[1:]])
