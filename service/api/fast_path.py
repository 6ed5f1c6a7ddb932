"""Serve /choose, /reward, /events, their batch routes and /aliases directly over ASGI.

These routes are on the critical path of callers' own requests, and FastAPI's routing would cost
more than the rest of their work. They use the same models, keys and errors as every other route.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.access_control import SERVING_ROLES
from service.api.body import parse_json
from service.api.container import Service
from service.api.errors import build_problem_response
from service.api.invalid_rewards import parse_invalid_event, parse_invalid_reward
from service.auth.callers import Caller
from service.common.errors import (
    Problem,
    build_internal_error,
    build_unknown_decision_error,
    build_validation_error,
)
from service.domain.crypto import parse_decision_token
from service.engine.commands import Command, UnitCommand
from service.schemas.events import Alias, AliasReceipt, Event, EventReceipt
from service.schemas.fields import StrictModel
from service.schemas.replies import Choice, Receipt
from service.schemas.requests import Choose, Reward
from service.schemas.transport import BatchRequest

logger = logging.getLogger(__name__)

JSON_CONTENT_TYPE_HEADER = (b"content-type", b"application/json")

ServingRequest = Choose | Reward | Event | Alias

INVALID_BODY_PARSERS: dict[type, Callable[[Any], Reward | Event | None]] = {
    Reward: parse_invalid_reward,
    Event: parse_invalid_event,
}


@dataclass(frozen=True)
class FastPathRoute:
    """A POST route. If `is_batch`, the models describe one item of the request and response.

    `summary` is the route's title in the OpenAPI document.
    """

    summary: str
    request_model: type[ServingRequest]
    response_model: type
    is_batch: bool = False

    @cached_property
    def names_no_experiment(self) -> bool:
        """Whether a request applies to the experiments of its unit."""
        return self.request_model in (Event, Alias)


FAST_PATH_ROUTES = {
    "/choose": FastPathRoute("Choose an arm", Choose, Choice),
    "/reward": FastPathRoute("Report an outcome", Reward, Receipt),
    "/choose/batch": FastPathRoute("Choose many arms", Choose, Choice, is_batch=True),
    "/reward/batch": FastPathRoute("Report many outcomes", Reward, Receipt, is_batch=True),
    "/events": FastPathRoute("Report an event", Event, EventReceipt),
    "/events/batch": FastPathRoute("Report many events", Event, EventReceipt, is_batch=True),
    "/aliases": FastPathRoute("Join two names of one person", Alias, AliasReceipt),
}


class FastPathMiddleware:
    """ASGI middleware that serves `FAST_PATH_ROUTES` and passes every other request to `app`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = FAST_PATH_ROUTES.get(scope.get("path", ""))
        if route is None:
            await self._app(scope, receive, send)
            return
        service: Service = scope["state"]["service"]
        try:
            if scope["method"] != "POST":
                detail = f"The method is {scope['method']}; expected POST."
                raise Problem(405, "method_not_allowed", detail)
            caller = await service.authenticator.authenticate_headers(scope["headers"])
            caller.require_role(SERVING_ROLES)
            document = parse_json(await service.body_reader.read_body(receive))
            if route.is_batch:
                items = validate_body(BatchRequest, document).requests
                result: Any = await _execute_batch(service, caller, route, items)
            else:
                try:
                    command = validate_body(route.request_model, document)
                except Problem:
                    await _record_invalid_rewards(service, caller, route, [document])
                    raise
                if route.names_no_experiment or caller.allowed_experiments is not None:
                    command = await _authorize_request(service, caller, command)
                (result,) = await service.runtime.write_queue.submit((command,))
        except Problem as problem:
            result = problem.with_traceback(None)
        if isinstance(result, Problem):
            service.metrics.count_request(scope["path"], result.status)
            response = build_problem_response(result)
            if result.status == 405:
                response.headers["Allow"] = "POST"
            await response(scope, receive, send)
            return
        service.metrics.count_request(scope["path"], 200)
        body = orjson.dumps(result, default=_serialize_item_error)
        headers = (JSON_CONTENT_TYPE_HEADER, (b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def validate_body(model: type[StrictModel], document: Any) -> Any:
    """Return the parsed JSON `document` as an instance of `model`, or raise a 422 `Problem`."""
    try:
        return model.__pydantic_validator__.validate_python(document)
    except ValidationError as error:
        raise build_validation_error(error.errors(include_url=False, include_input=False)) from None


async def _authorize_request(
    service: Service, caller: Caller, request: ServingRequest, batch_id: int | None = None
) -> Command:
    """Return the command for `request`, limited to the experiments that `caller` may access."""
    if isinstance(request, Alias):
        caller.require_experiment_access(None)  # An alias applies to every experiment.
    if isinstance(request, Event | Alias):
        return UnitCommand(request, caller.allowed_experiments, batch_id)
    if caller.allowed_experiments is not None:
        key = request.experiment
        if isinstance(request, Reward) and request.decision_id is not None:
            if token_payload := parse_decision_token(request.decision_id):
                key = await service.authenticator.find_experiment_key(token_payload.experiment_id)
            if key is None:
                raise build_unknown_decision_error()
        caller.require_experiment_access(key)
    return request


async def _execute_batch(
    service: Service, caller: Caller, route: FastPathRoute, items: list[Any]
) -> dict[str, Any]:
    """Execute the valid `items`, and return a result or a `Problem` for each item, in order."""
    commands = []
    errors_by_index: dict[int, Problem] = {}
    for index, item in enumerate(items):
        try:
            command = validate_body(route.request_model, item)
            if route.names_no_experiment or caller.allowed_experiments is not None:
                command = await _authorize_request(service, caller, command, id(items))
            commands.append(command)
        except Problem as problem:
            if problem.status == 503:
                raise
            errors_by_index[index] = problem
        except Exception:
            logger.exception("Validating a batch item failed")
            errors_by_index[index] = build_internal_error()
    results = await service.runtime.write_queue.submit(commands) if commands else []
    # The client retries the whole request after a 503, which is safe only if no item was executed.
    if results and all(isinstance(result, Problem) and result.status == 503 for result in results):
        raise Problem(503, results[0].code, results[0].detail)
    rejected_items = [items[index] for index in errors_by_index]
    await _record_invalid_rewards(service, caller, route, rejected_items)
    for index, error in errors_by_index.items():
        results.insert(index, error)
    return {"results": results}


async def _record_invalid_rewards(
    service: Service, caller: Caller, route: FastPathRoute, documents: list[Any]
) -> None:
    """Log the rejected rewards or events in `documents`. A failure does not change the response."""
    if (parse_invalid_body := INVALID_BODY_PARSERS.get(route.request_model)) is None:
        return
    commands = []
    for request in filter(None, map(parse_invalid_body, documents)):
        with suppress(Problem):
            commands.append(await _authorize_request(service, caller, request, id(documents)))
    if commands:
        with suppress(Problem):
            await service.runtime.write_queue.submit(commands)


def _serialize_item_error(problem: Problem) -> dict[str, Any]:
    return {"error": problem.to_document()}
