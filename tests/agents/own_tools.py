async def say(text: str, times: int = 1) -> str:
    """Repeat a text."""
    return text * times
