import asyncio

from rollout.store.access import digest_of
from rollout.store.database import open_database
from rollout.store.sessions import Caller, Turnstile


async def test_calls_that_share_a_statement_get_their_own_numbers(deployment, database_url):
    run = deployment.client.submit([{"prompt": "Go."}], outside=True, samples=2)
    sessions = [run.open_session() for _ in range(2)]
    one, two = (
        Caller(each.openai_url.split("/")[-2], digest_of(each.api_key)) for each in sessions
    )
    stranger = one._replace(key_digest=two.key_digest)
    async with open_database(database_url) as database, Turnstile(database) as turnstile:
        callers = [one, two, stranger, one, one]
        for expected in ([0, 0, None, 1, 2], [3, 1, None, 4, 5]):
            admissions = await asyncio.gather(*map(turnstile.ask, callers))
            assert [each and each.number for each in admissions] == expected
