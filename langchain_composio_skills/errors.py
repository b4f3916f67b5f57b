"""What the package raises. Whatever goes wrong in an app or in Composio becomes a status instead."""


class SetupError(ValueError):
    """The program is set up wrongly: a key, user, option, input, session or model. The message names the fix."""


class ThreadOwnerError(SetupError):
    """A thread was resumed or continued by a user other than the one who began it."""


class RecipeError(SetupError):
    """A recipe, or the inputs given to it, cannot be used; or no recipe could be made of a run."""
