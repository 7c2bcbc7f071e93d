import stat

import pytest

from rollout.store import embedded
from rollout.store.embedded import embedded_postgres
from tests.support.service import sql


@pytest.mark.parametrize("version", embedded.installations())
def test_it_is_shared_keeps_its_data_and_leaves_permissions_alone(tmp_path, monkeypatch, version):
    only = {version: embedded.installations()[version]}
    monkeypatch.setattr(embedded, "installations", lambda: only)
    private = tmp_path / ("a private folder with a name too long for a socket " * 3)
    private.mkdir(mode=0o700)
    with embedded_postgres(private / "home") as url:
        with embedded_postgres(private / "home") as same:
            sql(same, "CREATE TABLE kept AS SELECT 7 AS n")
        assert sql(url, "SHOW listen_addresses")[0][0] == ""
    with pytest.raises(FileNotFoundError):
        sql(url, "SELECT 1")
    with embedded_postgres(private / "home") as url:
        assert sql(url, "TABLE kept")[0]["n"] == 7
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
