<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="evalgate" tests="4" failures="1" errors="0" skipped="0" time="0.13">
<testsuite name="evalgate" tests="4" failures="1" errors="0" skipped="0" time="0.13">
<testcase classname="greets" name="greets on good" time="0.004"></testcase>
<testcase classname="greets" name="greets on bad" time="0.004"></testcase>
<testcase classname="ships" name="ships on good" time="0.002"></testcase>
<testcase classname="ships" name="ships on bad" time="0.002"><failure message="contains: expected to contain &quot;shipped&quot;">contains: expected to contain &quot;shipped&quot;
got: Sorry
</failure></testcase>
</testsuite>
</testsuites>
