"""The sync and async clients. They differ only in how they send requests and sleep."""

import asyncio
import time
from decimal import Decimal
from typing import Any, Self, TypeVar, Unpack

import httpx

from armwise_client import calls
from armwise_client.base import (
    BaseClient,
    ChooseOptions,
    EditOptions,
    EventOptions,
    Identifier,
    Requests,
    RewardOptions,
    Unit,
)
from armwise_client.replies import Assignment, Choice, EventResult, Refused
from armwise_client.sending import Call, Json, Request, send_request

T = TypeVar("T")


class Client(BaseClient):
    """A thread-safe client with a connection pool. Create one instance and reuse it.

    A call raises `Refused` if the service rejects it, and `Unavailable` if it times out.
    """

    def _open_http_client(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def choose(
        self,
        experiment: str,
        unit: Unit = None,
        *,
        fallback: str | None = None,
        **options: Unpack[ChooseOptions],
    ) -> Choice:
        """Return the arm for `unit`. During an outage, return the `fallback` arm if it is set."""
        request = {"experiment": experiment, "unit": unit, **options}
        return self._run_call(calls.choose_arm(request, fallback, self._timeout))

    def reward(
        self,
        decision: Choice | str | None = None,
        value: float | Decimal | None = None,
        **options: Unpack[RewardOptions],
    ) -> str:
        """Report `value` for `decision` (a `Choice` or its ID), or for `experiment` and `unit`.

        It is an outcome of `metric`, if that is set. Return the outcome, such as "recorded".
        """
        return self._run_call(
            calls.send_reward(decision, {"value": value, **options}, self._timeout)
        )

    def choose_many(
        self, requests: Requests, *, fallback: str | None = None
    ) -> list[Choice | Refused]:
        """Return a `Choice` or a `Refused` for each /choose body in `requests`, in order.

        Items with no result or a 5xx status get the `fallback` arm, unless it is None.
        """
        return self._run_call(calls.choose_arms(requests, fallback, self._long_timeout))

    def reward_many(self, requests: Requests) -> list[str | Refused]:
        """Return an outcome or a `Refused` for each /reward body in `requests`, in order."""
        return self._run_call(calls.send_rewards(requests, self._long_timeout))

    def track(
        self,
        unit: Identifier,
        event: str,
        value: float | Decimal | None = None,
        **options: Unpack[EventOptions],
    ) -> list[EventResult]:
        """Report `event` of `unit`, with `value` (default 1), and return each target's result.

        Raise `TargetRefused` if any reward or metric refuses it.
        """
        request = {"unit": unit, "event": event, "value": value, **options}
        return self._run_call(calls.send_event(request, self._timeout))

    def track_many(self, requests: Requests) -> list[list[EventResult] | Refused]:
        """Return the results or a `Refused` for each /events body in `requests`, in order."""
        return self._run_call(calls.send_events(requests, self._long_timeout))

    def alias(self, unit: Identifier, alias: Identifier) -> str:
        """Join `unit` and `alias` as names of one person. Return "recorded" or "duplicate"."""
        return self._run_call(calls.send_alias({"unit": unit, "alias": alias}, self._timeout))

    def list_assignments(self, unit: Identifier) -> list[Assignment]:
        """Return the decisions of `unit`, under any of its names, without enrolling it."""
        return self._run_call(calls.list_assignments(unit, self._timeout))

    def create(self, definition: Json) -> Json:
        """Create an experiment from `definition`, idempotently, and return its status."""
        return self._run_call(send_request("POST", "/experiments", definition, self._long_timeout))

    def edit(self, experiment: str, **fields: Unpack[EditOptions]) -> Json:
        """Set the `fields` of `experiment`, such as `traffic`, and return its status."""
        return self._run_call(self._edit_experiment(experiment, fields))

    def status(self, experiment: str) -> Json:
        """Return the status document of the experiment whose key is `experiment`."""
        return self._run_call(self._get_status(experiment))

    def close(self) -> None:
        """Close the connection pool."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run_call(self, call: Call[T]) -> T:
        response = None
        while True:
            try:
                step, response = call.send(response), None
                if isinstance(step, Request):
                    response = self._http.request(
                        step.method, step.path, json=step.body, timeout=step.timeout
                    )
                else:
                    time.sleep(step)
            except httpx.RequestError:
                continue
            except StopIteration as stop:
                result: T = stop.value
                return result


class AsyncClient(BaseClient):
    """The asyncio counterpart of `Client`, with the same arguments, results and exceptions."""

    def _open_http_client(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def choose(
        self,
        experiment: str,
        unit: Unit = None,
        *,
        fallback: str | None = None,
        **options: Unpack[ChooseOptions],
    ) -> Choice:
        """Return the arm for `unit`. During an outage, return the `fallback` arm if it is set."""
        request = {"experiment": experiment, "unit": unit, **options}
        return await self._run_call(calls.choose_arm(request, fallback, self._timeout))

    async def reward(
        self,
        decision: Choice | str | None = None,
        value: float | Decimal | None = None,
        **options: Unpack[RewardOptions],
    ) -> str:
        """Report `value` for `decision` (a `Choice` or its ID), or for `experiment` and `unit`.

        It is an outcome of `metric`, if that is set. Return the outcome, such as "recorded".
        """
        return await self._run_call(
            calls.send_reward(decision, {"value": value, **options}, self._timeout)
        )

    async def choose_many(
        self, requests: Requests, *, fallback: str | None = None
    ) -> list[Choice | Refused]:
        """Return a `Choice` or a `Refused` for each /choose body in `requests`, in order.

        Items with no result or a 5xx status get the `fallback` arm, unless it is None.
        """
        return await self._run_call(calls.choose_arms(requests, fallback, self._long_timeout))

    async def reward_many(self, requests: Requests) -> list[str | Refused]:
        """Return an outcome or a `Refused` for each /reward body in `requests`, in order."""
        return await self._run_call(calls.send_rewards(requests, self._long_timeout))

    async def track(
        self,
        unit: Identifier,
        event: str,
        value: float | Decimal | None = None,
        **options: Unpack[EventOptions],
    ) -> list[EventResult]:
        """Report `event` of `unit`, with `value` (default 1), and return each target's result.

        Raise `TargetRefused` if any reward or metric refuses it.
        """
        request = {"unit": unit, "event": event, "value": value, **options}
        return await self._run_call(calls.send_event(request, self._timeout))

    async def track_many(self, requests: Requests) -> list[list[EventResult] | Refused]:
        """Return the results or a `Refused` for each /events body in `requests`, in order."""
        return await self._run_call(calls.send_events(requests, self._long_timeout))

    async def alias(self, unit: Identifier, alias: Identifier) -> str:
        """Join `unit` and `alias` as names of one person. Return "recorded" or "duplicate"."""
        return await self._run_call(calls.send_alias({"unit": unit, "alias": alias}, self._timeout))

    async def list_assignments(self, unit: Identifier) -> list[Assignment]:
        """Return the decisions of `unit`, under any of its names, without enrolling it."""
        return await self._run_call(calls.list_assignments(unit, self._timeout))

    async def create(self, definition: Json) -> Json:
        """Create an experiment from `definition`, idempotently, and return its status."""
        return await self._run_call(
            send_request("POST", "/experiments", definition, self._long_timeout)
        )

    async def edit(self, experiment: str, **fields: Unpack[EditOptions]) -> Json:
        """Set the `fields` of `experiment`, such as `traffic`, and return its status."""
        return await self._run_call(self._edit_experiment(experiment, fields))

    async def status(self, experiment: str) -> Json:
        """Return the status document of the experiment whose key is `experiment`."""
        return await self._run_call(self._get_status(experiment))

    async def close(self) -> None:
        """Close the connection pool."""
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run_call(self, call: Call[T]) -> T:
        response = None
        while True:
            try:
                step, response = call.send(response), None
                if isinstance(step, Request):
                    response = await self._http.request(
                        step.method, step.path, json=step.body, timeout=step.timeout
                    )
                else:
                    await asyncio.sleep(step)
            except httpx.RequestError:
                continue
            except StopIteration as stop:
                result: T = stop.value
                return result
