"""spark-submit [Spark options] jobs/ingest.py [options]"""

import sys

from widemargin.cli.main import run_job

run_job(["ingest", *sys.argv[1:]])
