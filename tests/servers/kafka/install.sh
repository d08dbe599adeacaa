#!/bin/sh
# Copies the jars of the test broker into .servers/kafka. Needs Maven and Java 17 or later.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
jars="$here/../../../.servers/kafka"
rm -rf "$jars.new"
mvn --batch-mode --quiet --file "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars.new"
rm -rf "$jars"
mv "$jars.new" "$jars"
