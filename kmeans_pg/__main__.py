"""`python -m kmeans_pg` is `kmeans-pg`."""

from kmeans_pg.cli import main

main()
