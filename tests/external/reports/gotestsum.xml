<?xml version="1.0" encoding="UTF-8"?>
<!-- With its flag to rerun failures. It lists the failures first, then the skips, then the passes. -->
<testsuites tests="6" failures="3" errors="0" time="0.4">
  <testsuite tests="6" failures="3" time="0.01" name="example.com/shop">
    <properties><property name="go.version" value="go1.24.0 linux/amd64"></property></properties>
    <testcase classname="example.com/shop" name="TestFails" time="0.00"><failure message="Failed" type="">=== RUN   TestFails&#xA;    shop_test.go:3: wrong&#xA;--- FAIL: TestFails (0.00s)&#xA;</failure></testcase>
    <testcase classname="example.com/shop" name="TestFlaky" time="0.00"><failure message="Failed" type="">=== RUN   TestFlaky&#xA;    shop_test.go:7: wrong&#xA;--- FAIL: TestFlaky (0.00s)&#xA;</failure></testcase>
    <testcase classname="example.com/shop" name="TestFails" time="0.00"><failure message="Failed" type="">=== RUN   TestFails&#xA;    shop_test.go:3: wrong&#xA;--- FAIL: TestFails (0.00s)&#xA;</failure></testcase>
    <testcase classname="example.com/shop" name="TestSkips" time="0.00"><skipped message="later"></skipped></testcase>
    <testcase classname="example.com/shop" name="TestPasses" time="0.00"></testcase>
    <testcase classname="example.com/shop" name="TestFlaky" time="0.00"></testcase>
  </testsuite>
</testsuites>
