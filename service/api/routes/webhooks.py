"""Routes that add, list and remove webhooks."""

from fastapi import APIRouter

from service.api.access_control import AuthenticatedRoute
from service.api.dependencies import BodyAuthorDep, QueryAuthorDep, RuntimeDep, ServiceDep
from service.api.parameters import ResourceIdPath
from service.schemas.webhooks import MadeWebhook, NewWebhook, Webhooks
from service.webhooks import registration

router = APIRouter(prefix="/webhooks", tags=["Webhooks"], route_class=AuthenticatedRoute)


@router.post("", operation_id="add_webhook", status_code=201)
async def add_webhook(body: NewWebhook, service: ServiceDep, author: BodyAuthorDep) -> MadeWebhook:
    """A webhook receives the events of every experiment. Nothing is sent until one occurs."""
    return await registration.add_webhook(
        runtime=service.runtime,
        author=author,
        new_webhook=body,
        allow_private=service.webhook_dispatcher.allow_private,
    )


@router.get("", operation_id="list_webhooks")
async def list_webhooks(runtime: RuntimeDep) -> Webhooks:
    """List the webhooks, with their counts of pending and failed messages."""
    return await registration.list_webhooks(runtime=runtime)


@router.delete("/{id}", operation_id="remove_webhook", status_code=204)
async def remove_webhook(id: ResourceIdPath, runtime: RuntimeDep, author: QueryAuthorDep) -> None:
    """Remove a webhook and discard its pending messages."""
    await registration.remove_webhook(runtime=runtime, author=author, webhook_id=id)
