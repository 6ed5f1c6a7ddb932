"""Convert every error to an RFC 9457 problem document."""

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from service.common.errors import Problem, build_internal_error, build_validation_error

PROBLEM_MEDIA_TYPE = "application/problem+json"
ERROR_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


def build_problem_response(problem: Problem) -> Response:
    """Return `problem` as a problem document, with the headers that its status requires."""
    body = orjson.dumps(problem.to_document())
    headers = ERROR_HEADERS_BY_STATUS.get(problem.status)
    return Response(body, problem.status, headers, PROBLEM_MEDIA_TYPE)


def register_error_handlers(app: FastAPI) -> None:
    """Make `app` respond to every exception with a problem document."""

    @app.exception_handler(Problem)
    async def handle_problem(_: Request, problem: Problem) -> Response:
        return build_problem_response(problem)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        # Drop the first element of each location, which is "body", "path" or "query".
        field_errors = [{**entry, "loc": entry["loc"][1:]} for entry in error.errors()]
        return build_problem_response(build_validation_error(field_errors))

    @app.exception_handler(HTTPException)
    async def handle_routing_error(_: Request, error: HTTPException) -> Response:
        code = "method_not_allowed" if error.status_code == 405 else "unknown_route"
        detail = "No route matches this method and path; /docs lists the routes."
        response = build_problem_response(Problem(error.status_code, code, detail))
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def handle_unexpected_error(_: Request, _error: Exception) -> Response:
        return build_problem_response(build_internal_error())
