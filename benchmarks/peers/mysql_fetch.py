"""Streams a query's rows through PyMySQL and does nothing with them. Prints how many there were."""

import sys
from urllib.parse import urlsplit

import pymysql

url, query = urlsplit(sys.argv[1]), sys.argv[2]
login = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
fetched = 0
with pymysql.connect(**login, database=url.path[1:]) as connection:
    cursor = connection.cursor(pymysql.cursors.SSCursor)
    cursor.execute(query)
    while rows := cursor.fetchmany(10_000):
        fetched += len(rows)
print(fetched)
