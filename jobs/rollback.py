"""spark-submit [Spark options] jobs/rollback.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["rollback", *sys.argv[1:]])
