"""The errors that users see."""


class UserError(Exception):
    """A problem that the user can fix. The message names the place, the cause and the way out.

    The command line prints it without a traceback, and the flow does not retry it. One raised
    inside a stage reaches Prefect's log, so it must not name a person or a photo.
    """


class StageCrashedError(Exception):
    """A stage ended in a way that the user did not cause. Another attempt may succeed."""
