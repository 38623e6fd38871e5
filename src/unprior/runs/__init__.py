"""What every long job needs: input files, run folders, statistics and reports."""
