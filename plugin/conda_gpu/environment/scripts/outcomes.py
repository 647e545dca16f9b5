"""The ways in which a step of the self-test can end, other than passing or raising the framework's own error."""


class Fault(Exception):
    """The step failed, and the self-test itself knows why."""

    def __init__(self, cause: str, message: str, fix: "str | None" = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.fix = fix


class Unproven(Exception):
    """The step cannot be taken on this machine. Its argument is the reason, as a clause."""


def expect_gpu(used: object) -> None:
    # A plain error, unlike a Fault, has its cause looked up in what the package printed.
    if not used:
        raise RuntimeError("it fell back to the CPU, and did not use the GPU")


def expect_right(right: object) -> None:
    if not right:
        raise ArithmeticError("the GPU gave a wrong result")
