import sys

from unprior.cli.main import main

sys.exit(main())
