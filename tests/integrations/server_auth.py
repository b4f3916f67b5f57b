"""Authentication for the test server, where a bearer token is its user's name. It leaves threads open to everyone."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization: str | None):
    if not authorization:
        raise Auth.exceptions.HTTPException(401, "No token")
    return {"identity": authorization.removeprefix("Bearer ")}
