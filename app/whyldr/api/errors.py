"""Every failure as one JSON response."""

from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from whyldr import errors, limits
from whyldr.api.responses import build_problem_response
from whyldr.lists.options import describe_fault
from whyldr.lists.requests import Role

EXPECTED_ERRORS = (errors.WhyldrError, RequestValidationError, HTTPException)
TOO_LARGE = (
    f"A request's body may have at most {limits.BODY_BYTES:,} bytes, and {limits.KEYLESS_BODY_BYTES:,} with no key. "
    "Send smaller batches."
)
_STATUS = {
    errors.InvalidError: 422,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.UnavailableError: 503,
    errors.DamagedFilesError: 503,
}


async def handle_error(request: Request, error: Exception) -> Response:
    return build_error_response(request, error)


def build_error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, errors.ForbiddenError):
        return build_problem_response(403 if request["role"] >= Role.API else 401, str(error))
    if isinstance(error, errors.WhyldrError):
        return build_problem_response(
            next(_STATUS[base] for base in type(error).mro() if base in _STATUS), str(error), **error.details
        )
    if isinstance(error, RequestValidationError):
        return _describe_invalid_request(error.errors()[0])
    if not isinstance(error, HTTPException):
        return build_problem_response(500, "whyldr failed unexpectedly. Its log has the cause.")
    is_body_limit = error.detail == "Content Too Large"  # Starlette's, which does not name the limit
    response = build_problem_response(error.status_code, TOO_LARGE if is_body_limit else error.detail)
    if error.status_code == 405:  # Starlette names the methods of one route only
        path = getattr(request.scope.get("route"), "path_format", request.scope["path"])
        routes = [route for route in request.app.routes if getattr(route, "path_format", None) == path]
        response.headers["Allow"] = ", ".join(sorted({method for route in routes for method in route.methods}))
    return response


def _describe_invalid_request(fault: dict[str, Any]) -> Response:
    part, *names = fault["loc"]
    is_row = part == "body" and names and isinstance(names[0], int) and fault["type"] != "json_invalid"
    details = dict(zip(("row", "field"), names, strict=False)) if is_row else {}
    return build_problem_response(422, describe_fault(fault, ".".join(map(str, names)) or f"The {part}"), **details)
