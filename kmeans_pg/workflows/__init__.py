"""What users ask for. A module is imported when it is first used, as `workflows.run`."""

from typing import TYPE_CHECKING

from kmeans_pg import lazy

if TYPE_CHECKING:
    from kmeans_pg.workflows import (
        compare,
        demo,
        doctor,
        embedded_worker,
        export,
        file_source,
        load,
        plan,
        predict,
        qgis,
        queue,
        report,
        run,
        schedule,
        version,
        version_admin,
        worker,
    )
else:
    __getattr__ = lazy.submodules(__name__)
