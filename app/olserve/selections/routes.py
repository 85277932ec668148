from olserve.feature import Feature
from olserve.selections.schemas import SelectionResult
from olserve.selections.service import SELECT
from olserve.web.jobs import add_job_routes
from olserve.web.routing import api_router

router = api_router("selections")
add_job_routes(router, SELECT, SelectionResult)
FEATURE = Feature(router, jobs=[SELECT])
