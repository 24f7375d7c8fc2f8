"""spark-submit [Spark options] jobs/predict.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["predict", *sys.argv[1:]])
