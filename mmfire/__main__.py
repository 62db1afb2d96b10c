import sys

from mmfire.cli import main

sys.exit(main())
