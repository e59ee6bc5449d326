"""Classifies the driver's exceptions, and translates them into errors that name the cause."""

import re
import ssl

from whyldr.errors import UnavailableError
from whyldr.neo4j_server import Address
from whyldr.neo4j_server.driver import neo4j

exceptions = neo4j.exceptions
type Failure = neo4j.exceptions.DriverError | neo4j.exceptions.Neo4jError

MINIMUM_VERSION = (5, 26)
_VERSION_REQUIREMENT = "whyldr needs Neo4j {}.{} or newer".format(*MINIMUM_VERSION)
_TIMEOUT_CODES = {
    "Neo.ClientError.Transaction.TransactionTimedOut",
    "Neo.ClientError.Transaction.TransactionTimedOutClientConfiguration",
    "Neo.ClientError.Transaction.LockClientStopped",  # terminated while it acquired a lock
}
# After a failed write to its transaction log, a database rejects every transaction until it is restarted.
_PANIC_CODES = {
    "Neo.DatabaseError.Transaction.TransactionLogError",
    "Neo.DatabaseError.Transaction.TransactionStartFailed",
    "Neo.DatabaseError.Transaction.TransactionCommitFailed",
}


def is_timeout(error: Failure) -> bool:
    return _get_code(error) in _TIMEOUT_CODES


def is_pool_timeout(error: Failure) -> bool:
    return isinstance(error, exceptions.ConnectionAcquisitionTimeoutError)


def is_login_locked(error: Failure) -> bool:
    """Too many logins under this user name have failed, from any client. The password may be right."""
    return _get_code(error) == "Neo.ClientError.Security.AuthenticationRateLimit"


def is_login_refused(error: Failure) -> bool:
    return isinstance(error, exceptions.AuthError)


def is_unreachable(error: Failure) -> bool:
    """No server answered. The subclasses of ServiceUnavailable mean that one did, as during a failover."""
    return type(error) in (exceptions.ServiceUnavailable, exceptions.ConnectionAcquisitionTimeoutError)


def is_temporary(error: Failure) -> bool:
    return (
        error.is_retryable()
        or is_login_locked(error)
        or isinstance(error, exceptions.IncompleteCommit | exceptions.ConnectionAcquisitionTimeoutError)
        or _get_code(error) in _TIMEOUT_CODES | _PANIC_CODES
    )


def check_version(agent: str, address: Address) -> None:
    """`agent` is the server's product string, such as "Neo4j/5.27-aura"."""
    if tuple(map(int, re.findall(r"\d+", agent.partition("/")[2])[:2])) < MINIMUM_VERSION:
        raise UnavailableError(f"{_VERSION_REQUIREMENT}, but {address.uri} runs {agent}.")


def translate_error(error: Failure, address: Address) -> UnavailableError:
    server, cause = f"Neo4j at {address.uri}", _find_root_cause(error)
    if is_login_refused(error):
        message = f"{server} refused the login. Check NEO4J_USERNAME and NEO4J_PASSWORD."
    elif _get_code(error) == "Neo.ClientError.Database.DatabaseNotFound":
        message = f"{server} answered: {_get_summary(error)}. Check NEO4J_DATABASE; unset, it is the home database."
    elif _get_code(error) == "Neo.ClientError.Security.Forbidden":
        message = f"{server} answered: {_get_summary(error)}. docs/neo4j.md lists the privileges that whyldr needs."
    elif isinstance(error, exceptions.Neo4jError):
        message = f"{server} answered: {error.message}"
    elif isinstance(error, exceptions.ConfigurationError):  # no common Bolt version, or one without our options
        message = f"{_VERSION_REQUIREMENT}, but the server at {address.uri} uses an older Bolt protocol."
    elif isinstance(cause, ssl.SSLCertVerificationError):
        message = (
            f"The TLS certificate of {server} failed verification: {cause.verify_message}. "
            "Set SSL_CERT_FILE to its CA's certificate, or write +ssc for +s in NEO4J_URI to skip verification."
        )
    elif isinstance(cause, ssl.SSLError):
        message = f"The TLS handshake with {server} failed. If it has no TLS, remove +s or +ssc from NEO4J_URI."
    else:
        message = f"Cannot reach {server}: {_get_summary(cause)}. Start it, or check NEO4J_URI."
    return UnavailableError(message)


def _get_code(error: Failure) -> str | None:
    return error.code if isinstance(error, exceptions.Neo4jError) else None


def _get_summary(error: BaseException) -> str:
    text = error.message if isinstance(error, exceptions.Neo4jError) else str(error)
    return (text or type(error).__name__).partition("\n")[0].rstrip(".")


def _find_root_cause(error: BaseException) -> BaseException:
    """A routing driver groups one error for each router."""
    cause = error.exceptions[-1] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return _find_root_cause(cause) if cause else error
