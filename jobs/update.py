"""spark-submit [Spark options] jobs/update.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["update", *sys.argv[1:]])
