"""The OpenFeature Remote Evaluation Protocol (OFREP), through which its SDKs fetch an arm."""

from typing import Any

import orjson
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError

from service.api.access_control import (
    SERVING_ROLES,
    AuthenticatedRoute,
    RouteHandler,
    require_roles,
)
from service.api.change_log import skip_change_log
from service.api.dependencies import CallerDep, RuntimeDep
from service.api.errors import ERROR_HEADERS_BY_STATUS
from service.api.parameters import ExperimentKeyPath
from service.common.errors import Problem, build_validation_error
from service.operations import flags
from service.schemas.flags import Evaluation, Flag, Flags

OFREP_CODES_BY_PROBLEM_CODE = {
    "unknown_experiment": "FLAG_NOT_FOUND",
    "invalid_json": "PARSE_ERROR",
    "invalid_request": "INVALID_CONTEXT",
    "no_targeting_key": "TARGETING_KEY_MISSING",
}


class OfrepRoute(AuthenticatedRoute):
    """A route that returns errors in OFREP's format instead of as problem documents."""

    def get_route_handler(self) -> RouteHandler:
        """Wrap the authenticated handler with the conversion of errors."""
        handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            key = request.path_params.get("key")
            try:
                return await handler(request)
            except RequestValidationError as error:
                return _build_error_response(_convert_validation_error(error), key)
            except Problem as problem:
                return _build_error_response(problem, key)

        return handle_request


router = APIRouter(
    prefix="/ofrep/v1/evaluate/flags",
    tags=["OpenFeature"],
    route_class=OfrepRoute,
    dependencies=[Depends(skip_change_log)],
)


@router.post(
    "/{key}",
    operation_id="evaluate_flag",
    response_model=Flag,
    dependencies=[require_roles(*SERVING_ROLES)],
)
async def evaluate_flag(key: ExperimentKeyPath, body: Evaluation, runtime: RuntimeDep) -> Response:
    """Like /choose, with `targetingKey` as the unit and the declared features as the context."""
    flag = await flags.evaluate_flag(
        runtime=runtime, key=key, unit=body.get_unit(), context=body.context.model_extra
    )
    return _build_json_response(flag)


@router.post(
    "",
    operation_id="evaluate_flags",
    response_model=Flags,
    dependencies=[require_roles(*SERVING_ROLES, defer_experiment_check=True)],
)
async def evaluate_flags(body: Evaluation, runtime: RuntimeDep, caller: CallerDep) -> Response:
    """Returns only existing assignments and winners, so that a page load enrols no unit."""
    flag_documents = await flags.list_flags(runtime=runtime, caller=caller, unit=body.get_unit())
    return _build_json_response({"flags": flag_documents})


def _convert_validation_error(error: RequestValidationError) -> Problem:
    field_errors = error.errors()
    if field_errors[0]["loc"][0] == "path":
        return Problem(404, "unknown_experiment", "No flag has this key.")
    return build_validation_error(field_errors)


def _build_error_response(problem: Problem, key: str | None) -> Response:
    error_code = OFREP_CODES_BY_PROBLEM_CODE.get(problem.code, "GENERAL")
    document = {"errorCode": error_code, "errorDetails": problem.detail}
    if key:
        document["key"] = key
    return _build_json_response(document, 400 if problem.status == 422 else problem.status)


def _build_json_response(document: Any, status: int = 200) -> Response:
    headers = ERROR_HEADERS_BY_STATUS.get(status)
    return Response(orjson.dumps(document), status, headers, "application/json")
