"""spark-submit [Spark options] jobs/train.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["train", *sys.argv[1:]])
